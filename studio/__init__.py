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
lazy from studio.grains.batch import Latents
lazy from studio.grains.grid import grid
lazy from studio.grains.latent import Latent, StoredPicture, read_latents
lazy from studio.grains.morphospace import Morphospace
lazy from studio.grains.pick import Picked, pick
lazy from studio.grains.results import Edit, Naming, Panel, Projection
lazy from studio.model.classifier import Classifier
lazy from studio.model.references import Reference
lazy from studio.plots.grain_panels import save_cells, save_fit, save_grid, save_strip
lazy from studio.plots.morphospace import save_morphospace
lazy from studio.reports.scores import Scores
lazy from studio.synthetic.export import export
lazy from studio.workflows.detect import detect
lazy from studio.workflows.generate import generate, project_files, vector_from_table
lazy from studio.workflows.import_snapshot import import_snapshot
lazy from studio.workflows.measure import identify_files, measure_files
lazy from studio.workflows.pellets import predict_pellets, train_pellets
lazy from studio.workflows.prepare import list_collection, prepare, taxon_folders, unpack
lazy from studio.workflows.prove import prove
lazy from studio.workflows.retrain import retrain
lazy from studio.workflows.score import score
lazy from studio.workflows.train import train
lazy from studio.workflows.train_classifier import teach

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
