"""The survey's GeoPackage, its exports, and users' tables and layers."""
