"""Pollen Studio's public API. Names load on first use, so that the command starts quickly."""

lazy from studio.api import Studio, Traits
lazy from studio.basics import (
    Picture,
    PollenError,
    Trap,
    list_images,
    read_image,
    read_table,
    save_table,
)
lazy from studio.batches import generate, project_files, vector_from_table
lazy from studio.building import train
lazy from studio.charts import save_morphospace
lazy from studio.classifiers import Classifier
lazy from studio.counting import detect
lazy from studio.datasets import list_collection, prepare, taxon_folders, unpack
lazy from studio.figures import save_cells, save_fit, save_grid, save_strip
lazy from studio.grids import grid
lazy from studio.importing import import_snapshot
lazy from studio.latent import Latent, StoredPicture, read_latents
lazy from studio.latents import Latents
lazy from studio.morphospace import Morphospace
lazy from studio.pellets import predict_pellets, train_pellets
lazy from studio.picking import Picked, pick
lazy from studio.proving import prove
lazy from studio.references import Reference
lazy from studio.results import Edit, Naming, Panel, Projection
lazy from studio.retraining import retrain
lazy from studio.scorecard import Scores
lazy from studio.scoring import score
lazy from studio.sets.exporting import export
lazy from studio.surveys import identify_files, measure_files
lazy from studio.teaching import teach

__all__ = [
    "Classifier",
    "Edit",
    "Latent",
    "Latents",
    "Morphospace",
    "Naming",
    "Panel",
    "Picked",
    "Picture",
    "PollenError",
    "Projection",
    "Reference",
    "Scores",
    "StoredPicture",
    "Studio",
    "Traits",
    "Trap",
    "detect",
    "export",
    "generate",
    "grid",
    "identify_files",
    "import_snapshot",
    "list_collection",
    "list_images",
    "measure_files",
    "pick",
    "predict_pellets",
    "prepare",
    "project_files",
    "prove",
    "read_image",
    "read_latents",
    "read_table",
    "retrain",
    "save_cells",
    "save_fit",
    "save_grid",
    "save_morphospace",
    "save_strip",
    "save_table",
    "score",
    "taxon_folders",
    "teach",
    "train",
    "train_pellets",
    "unpack",
    "vector_from_table",
]
