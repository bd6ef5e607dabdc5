"""Pictures of graphs, made from plain names, arcs and kinds."""
