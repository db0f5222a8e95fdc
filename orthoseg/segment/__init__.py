"""The Segmenter protocol, model folders and the back ends that run them."""
