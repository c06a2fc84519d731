"""Physical quantities, figures, the report and exports."""
