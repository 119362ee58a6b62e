"""From result tables to figures and pages."""
