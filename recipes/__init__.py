"""How the outliner that ships in ``palynology/weights`` is made."""
