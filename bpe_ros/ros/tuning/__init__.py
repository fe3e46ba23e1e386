"""The nodes and clients that tune other nodes' parameters."""
