"""One object per kind of response: it owns all that depends on the kind. `kinds` says which a formula has."""
