"""Stages whose image features others share."""
