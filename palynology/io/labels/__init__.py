"""Reading box annotations of whole fields, in the formats that labelling tools save."""

from palynology.io.labels.fields import Annotation, Detection, Field, box_sizes, taxa_of
from palynology.io.labels.reader import read_fields
