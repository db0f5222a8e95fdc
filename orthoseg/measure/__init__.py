"""Field results. Arrays and frames in and out: no file is opened here."""
