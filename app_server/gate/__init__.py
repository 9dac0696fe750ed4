"""The one decision that every side effect passes: rules, approvals, and recording for undo."""
