"""Sections for the reproduction of Li & Sminchisescu (2010)."""
