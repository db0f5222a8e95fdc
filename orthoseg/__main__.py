"""`python -m orthoseg`, for set-ups whose scripts folder is not on the PATH."""

from orthoseg.cli.main import main

if __name__ == "__main__":
    main(prog_name="orthoseg")
