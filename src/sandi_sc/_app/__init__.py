"""The app: one page of ES modules, which Tornado serves and whose labelling screen anywidget shows in a notebook."""

from pathlib import Path

STATIC = Path(__file__).with_name("static")
MISSING_APP = 'The app needs two more packages. Install them with `pip install anywidget tornado`, or the extra "app".'
