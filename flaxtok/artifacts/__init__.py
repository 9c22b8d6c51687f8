"""A stage's output: a locked folder whose manifest says what made it and what it holds."""

from flaxtok.artifacts.contents import changed_files, require_intact
from flaxtok.artifacts.disk import (
    cache_folder,
    flush_to_disk,
    is_locked,
    locked,
    write_atomically,
    write_json,
)
from flaxtok.artifacts.documents import Documents
from flaxtok.artifacts.hashes import HashedFile, digest, file_digest, hash_file
from flaxtok.artifacts.lifecycle import (
    build,
    discard,
    is_current,
    readable_manifest,
    reclaim,
    record_failure,
    require_empty,
    require_same_input,
)
from flaxtok.artifacts.manifest import (
    FORMAT_VERSIONS,
    MANIFEST,
    Kind,
    Manifest,
    Recipe,
    differences,
    is_finished,
    mismatch,
    peek,
    read,
    require_known_format,
    write_manifest,
)

__all__ = [
    "FORMAT_VERSIONS",
    "MANIFEST",
    "Documents",
    "HashedFile",
    "Kind",
    "Manifest",
    "Recipe",
    "build",
    "cache_folder",
    "changed_files",
    "differences",
    "digest",
    "discard",
    "file_digest",
    "flush_to_disk",
    "hash_file",
    "is_current",
    "is_finished",
    "is_locked",
    "locked",
    "mismatch",
    "peek",
    "read",
    "readable_manifest",
    "reclaim",
    "record_failure",
    "require_empty",
    "require_intact",
    "require_known_format",
    "require_same_input",
    "write_atomically",
    "write_json",
    "write_manifest",
]
