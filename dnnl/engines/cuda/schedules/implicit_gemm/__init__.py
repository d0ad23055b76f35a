"""Convolutions on tensor cores, as products whose one factor is gathered as it is loaded."""
