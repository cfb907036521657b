"""Gene expression: formats, genes, scale, streaming, the one runner and its methods."""
