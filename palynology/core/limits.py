"""Size limits on inputs. Each is checked before time or memory is spent on the input."""

from dataclasses import dataclass

from palynology.core.errors import PollenError


@dataclass(frozen=True)
class Limit:
    most: float
    unit: str

    def check(self, amount: float, subject: object) -> None:
        if amount > self.most:
            raise PollenError(f"{subject}: is over the limit of {self.most:,.10g} {self.unit}")


MEGAPIXELS = Limit(150, "megapixels")
STACK = Limit(10_000, "megapixels in all its planes and colours")
PLANES = Limit(10_000, "planes")
FILES = Limit(1_000_000, "files")
ARCHIVE = Limit(100, "GB when unpacked")
COMPRESSION_RATIO = Limit(200, "times its size when unpacked")  # Photographs barely compress.
LABELS = Limit(2000, "MB for a file of labels")
TABLE = Limit(500, "MB for a table")
WORKBOOK = Limit(0.5, "GB for a table when unpacked")
DOCUMENT = Limit(200, "MB for a description")
LATENTS = Limit(8, "GB of latents when unpacked")
TAXA = Limit(5000, "taxa")
SEEDS = Limit(1_000_000, "seeds")
GRAINS = Limit(10_000_000, "grains for one set")
SAMPLES = Limit(50_000, "samples")
PICTURES = Limit(2000, "pictures along one path")
