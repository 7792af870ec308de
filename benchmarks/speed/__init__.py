"""Wall time and peak memory of every command and public call, at three sizes of input."""
