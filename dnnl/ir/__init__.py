"""What a fused kernel computes: typed values in SSA form. Nothing here knows a device."""
