"""Small shared types: pictures, scale, taxon names, errors, limits and progress."""
