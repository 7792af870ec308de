"""Pollen Studio's public API. Names load on first use, so that the command starts quickly."""

from studio.name_clashes import check_not_hidden as _check_not_hidden
lazy from palynology.core.errors import PollenError
lazy from palynology.core.picture import Picture
lazy from palynology.detection.counts import Trap
lazy from palynology.io.images import images_in as list_images
lazy from palynology.io.images import read_image
lazy from palynology.io.tables.csv_file import read_table, save_table
lazy from studio.api import Studio, Traits
lazy from studio.grains.batch import Latents
lazy from studio.grains.grid import Grid, grid
lazy from studio.grains.latent import Latent
lazy from studio.grains.latent_file import StoredPicture, read_latents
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
lazy from studio.workflows.generate import generate
lazy from studio.workflows.import_snapshot import import_snapshot
lazy from studio.workflows.measure import identify_files, measure_files
lazy from studio.workflows.pellets import predict_pellets, train_pellets
lazy from studio.workflows.prepare import list_collection, prepare, taxon_folders, unpack
lazy from studio.workflows.project import project_files
lazy from studio.workflows.prove import prove
lazy from studio.workflows.retrain import retrain
lazy from studio.workflows.score import score
lazy from studio.workflows.train import train
lazy from studio.workflows.train_classifier import teach
lazy from studio.workflows.vector_table import vector_from_table

__all__ = [name for name in dir() if not name.startswith("_") and name != "name_clashes"]

_check_not_hidden()
