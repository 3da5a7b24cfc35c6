"""Archives in memory, from their files by name."""

import io
import tarfile
import zipfile


def _entries(files):
    """Pairs may stand in for a dict, to give a name twice."""
    return files.items() if isinstance(files, dict) else files


def as_tar(files, mode="w:gz"):
    """A value is bytes, or the attributes of an entry without content."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode=mode) as archive:
        for name, data in _entries(files):
            entry = tarfile.TarInfo(name)
            if isinstance(data, dict):
                for key, value in data.items():
                    setattr(entry, key, value)
                archive.addfile(entry)
            else:
                entry.size = len(data)
                archive.addfile(entry, io.BytesIO(data))
    return packed.getvalue()


def as_zstd(data):
    """One frame with one stored block (RFC 8878), since Python has no zstd before 3.14."""
    assert len(data) <= 128 << 10
    header = b"\x28\xb5\x2f\xfd\xa0" + len(data).to_bytes(4, "little")
    return header + (len(data) << 3 | 1).to_bytes(3, "little") + data


def as_zip(files, method=zipfile.ZIP_DEFLATED):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", method) as archive:
        for name, data in _entries(files):
            archive.writestr(name, data)
    return packed.getvalue()
