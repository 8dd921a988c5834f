"""The Vulkan backend of Kernelbay."""
