"""The one runner: chains, devices, memory and stopping. It knows kernels, and no model."""
