"""A trained phenotyper, to apply to new slides."""

import json
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from anndata import AnnData
from spatialdata import SpatialData

from sandi_sc._elements.copies import drop_stale_copies
from sandi_sc._elements.images import ImageKey
from sandi_sc._elements.notes import get_shared
from sandi_sc._elements.steps import check_writable, discard_step
from sandi_sc._elements.table import get_table
from sandi_sc._files import PathLike
from sandi_sc._messages import listing
from sandi_sc._nn.weights import load_weights, save_weights
from sandi_sc._phenotyping.encoder import Encoder
from sandi_sc._phenotyping.model import Classifier
from sandi_sc.tl._classify import checked_limits, field_names, record_phenotypes
from sandi_sc.tl._embed import apply_encoder, record_embedding
from sandi_sc.tl._fitted import EMBEDDING, FORMAT, PHENOTYPE, get_embedded, record_of, step_name

Part = TypeVar("Part", Encoder, Classifier)
_KIND = "phenotyper"


@dataclass(frozen=True, eq=False, repr=False)
class Phenotyper:
    """The normalisation, encoder and classifier of one panel, which name cells on new slides with no references.

    Make one with `from_sdata` or `load`.
    """

    encoder: Encoder
    classifier: Classifier

    @property
    def channels(self) -> list[str]:
        """The markers that a new image needs, in any order."""
        return list(self.encoder.settings["channels"])

    @property
    def classes(self) -> list[str]:
        """The phenotypes that it gives."""
        return list(self.classifier.settings["classes"])

    def __repr__(self) -> str:
        return f"Phenotyper of {listing(self.classes, 30)} from the channels {listing(self.channels, 60)}"

    @classmethod
    def from_sdata(
        cls, data: SpatialData | AnnData, *, table_key: str | None = None, key: str = PHENOTYPE
    ) -> "Phenotyper":
        """Take the model with which `embed` and `classify` made `obs[key]`.

        Parameters
        ----------
        key
            The column of phenotypes, if `classify` was given another `key_added`.

        Returns
        -------
        The phenotyper, which holds nothing of the images or the cells' names.
        """
        table = get_table(data, table_key)
        if (classifying := record_of(table, f"obs/{key}")) is None:
            raise ValueError(
                f"There is no classifier behind obs[{key!r}]. Run `ss.tl.embed` and `ss.tl.classify` first."
            )
        use_rep = classifying["parameters"]["use_rep"]
        if (embedding := record_of(table, f"obsm/{use_rep}")) is None:
            raise ValueError(f"The phenotypes come from obsm[{use_rep!r}], which `ss.tl.embed` did not make.")
        return cls(
            Encoder(json.loads(embedding["settings"]), dict(embedding["arrays"])),
            Classifier(json.loads(classifying["settings"]), dict(classifying["arrays"])),
        )

    def save(self, path: PathLike) -> None:
        """Write one safetensors file, which holds numbers and names but no code and no pixels.

        Returns
        -------
        Nothing. A file at `path` is replaced once the new one is whole.
        """
        parts: dict[str, Encoder | Classifier] = {"encoder": self.encoder, "classifier": self.classifier}
        arrays = {f"{part}/{name}": array for part, own in parts.items() for name, array in own.arrays.items()}
        save_weights(path, arrays, {part: own.settings for part, own in parts.items()}, kind=_KIND, version=FORMAT)

    @classmethod
    def load(cls, path: PathLike) -> "Phenotyper":
        """Read a file written by `save`.

        Returns
        -------
        The phenotyper. A damaged file, or one of a newer format, is refused.
        """
        arrays, settings = load_weights(path, kind=_KIND, version=FORMAT)

        def part(kind: type[Part], name: str) -> Part:
            own = {key.partition("/")[2]: array for key, array in arrays.items() if key.startswith(f"{name}/")}
            return kind(settings[name], own)

        return cls(part(Encoder, "encoder"), part(Classifier, "classifier"))

    def predict(
        self,
        sdata: SpatialData,
        *,
        batch_key: str | None = None,
        max_uncertainty: float | None = None,
        max_novelty: float | None = None,
        device: str = "auto",
        image_key: ImageKey = None,
        table_key: str | None = None,
        key_added: str = PHENOTYPE,
    ) -> None:
        """Embed and name the cells of new slides, after `ss.im.quantify`; options as in `embed` and `classify`.

        Returns
        -------
        Writes the fields of `embed` and `classify`. Any references there keep their labels, but are not learnt from.
        """
        get_shared(sdata, "elements")
        table, limits = get_table(sdata, table_key), checked_limits(max_uncertainty, max_novelty)
        use_rep = EMBEDDING if key_added == PHENOTYPE else f"X_{key_added}"
        check_writable(table, [f"obsm/{use_rep}", *field_names(key_added).values()])
        fields = apply_encoder(sdata, table, self.encoder, batch_key, device, image_key, use_rep)
        discard_step(table, step_name("classify", key_added))
        record_embedding(table, self.encoder, fields, {"batch_key": batch_key}, use_rep)
        embedded = get_embedded(table, use_rep)
        calls = self.classifier.predict(embedded.features, embedded.images)
        doubtful = np.zeros(table.n_obs, bool)
        record_phenotypes(table, self.classifier, embedded, calls, limits, doubtful, use_rep, key_added)
        drop_stale_copies(sdata)
