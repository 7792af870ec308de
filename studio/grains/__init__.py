"""Operations on single grains and their latents: projection, edits and morphs."""
