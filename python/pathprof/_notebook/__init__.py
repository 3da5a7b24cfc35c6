"""The account of a block or a cell, with no service."""
