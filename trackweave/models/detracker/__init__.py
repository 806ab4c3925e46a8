"""The networks of DETracker (Huang, Li, Hu, Peng and Lyu, 2023), as plain torch modules."""
