"""A raster as RGB with validity and ground scale, and its tile grid."""
