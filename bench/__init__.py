"""Races jitind against PyTorch, Inductor and ONNX Runtime. See docs/performance.md."""
