"""What joins the parts into commands."""
