"""Watches a plant through OPC UA, and says when a unit has left normal."""
