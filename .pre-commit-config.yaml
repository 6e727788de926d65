# The tools are those of `make install`, so a commit is held to the same versions as `make lint`.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: .venv/bin/ruff check --force-exclude
        language: system
        types_or: [python, pyi, jupyter]
      - id: ruff-format
        name: ruff format
        entry: .venv/bin/ruff format --check --force-exclude
        language: system
        types_or: [python, pyi, jupyter, markdown]
      - id: import-layers
        name: imports point downwards
        entry: .venv/bin/lint-imports
        language: system
        files: ^(src/|pyproject\.toml$)
        pass_filenames: false
      - id: notebook-outputs
        name: notebooks hold no outputs
        entry: '"output_type":'
        language: pygrep
        types: [jupyter]
      - id: merge-conflicts
        name: no merge conflicts
        entry: "^(<{7}|>{7}) "
        language: pygrep
        types: [text]
