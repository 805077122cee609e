"""Explanations in the user's own columns: SHAP values, importances, tables, summaries and plots."""
