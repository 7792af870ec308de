"""Reading microscope and camera files as upright 8-bit RGB."""

from palynology.io.images.image_list import each_picture, images_in, mixed_scales, note_other_images
from palynology.io.images.reader import Header, header_of, read_image
