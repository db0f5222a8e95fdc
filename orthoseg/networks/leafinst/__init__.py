"""LeafInst: an anchor-free network with one dynamic mask head per instance."""
