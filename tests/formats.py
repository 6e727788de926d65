"""Small files of the formats for which there is no writer."""

import io
import json
import struct

import numpy as np
import PIL.Image
import shapely


def write_mcd(path, acquisitions, labels, **changed):
    """Write `(c, y, x)` arrays as pixel records, followed by their description in UTF-16."""
    data, parts, metals = b"\0" * 16, [], ["X", "Y", "Z"] + [f"Nd({142 + i})" for i in range(len(labels))]
    for number, pixels in enumerate(acquisitions, 1):
        y, x = np.indices(pixels.shape[1:])
        records = np.stack([x, y, 0 * x, *pixels], axis=-1).astype("<f4").tobytes()
        fields = {
            "ID": number,
            "Description": f"ROI_00{number}",
            "AcquisitionROIID": number,
            "AblationDistanceBetweenShotsX": 1,
            "AblationDistanceBetweenShotsY": 1,
            "DataStartOffset": len(data),
            "DataEndOffset": len(data) + len(records),
            "ValueBytes": 4,
            "MaxX": pixels.shape[2],
            "MaxY": pixels.shape[1],
        }
        data += records
        parts += [_element("Acquisition", **fields | changed), _element("AcquisitionROI", ID=number, PanoramaID=1)]
        for order, (metal, label) in enumerate(zip(metals, ["X", "Y", "Z", *labels], strict=True)):
            channel = {"ChannelName": metal, "OrderNumber": order, "AcquisitionID": number, "ChannelLabel": label}
            parts.append(_element("AcquisitionChannel", ID=100 * number + order, **channel))
    slide = _element("Slide", ID=0) + _element("Panorama", ID=1, SlideID=0, Type="Default")
    schema = f'<MCDSchema xmlns="http://www.fluidigm.com/IMC/MCDSchema_V2_0.xsd">{slide}{"".join(parts)}</MCDSchema>'
    path.write_bytes(data + schema.encode("utf-16-le"))


def _element(tag, **fields):
    return f"<{tag}>" + "".join(f"<{name}>{value}</{name}>" for name, value in fields.items()) + f"</{tag}>"


def write_imc_text(path, pixels, labels):
    y, x = np.indices(pixels.shape[1:])
    rows = np.stack([0 * x, 0 * x, 0 * x, x, y, 0 * x, *pixels], axis=-1).reshape(x.size, -1)
    channels = [f"{label}(Nd{142 + index}Di)" for index, label in enumerate(labels)]
    header = "\t".join(["Start_push", "End_push", "Pushes_duration", "X", "Y", "Z", *channels])
    np.savetxt(path, rows, "%d", "\t", header=header, comments="")


def write_ndpi(path, rgb, pixels_a_centimetre):
    """Write one JPEG strip with restart markers, as Hamamatsu does, and give the pixels that it decodes to."""
    buffer = io.BytesIO()
    PIL.Image.fromarray(rgb).save(buffer, "JPEG", subsampling=0, restart_marker_blocks=4)
    jpeg = buffer.getvalue()
    scan = jpeg.index(b"\xff\xda") + 14
    starts = [scan] + [i + 2 for i in range(scan, len(jpeg) - 1) if jpeg[i] == 255 and 0xD0 <= jpeg[i + 1] <= 0xD7]
    height, width = rgb.shape[:2]
    tags = {
        256: (4, "I", [width]),
        257: (4, "I", [height]),
        258: (3, "H", [8, 8, 8]),
        259: (3, "H", [7]),
        262: (3, "H", [6]),
        271: (2, "B", list(b"Hamamatsu\0")),
        273: (4, "I", [12]),
        277: (3, "H", [3]),
        278: (4, "I", [height]),
        279: (4, "I", [len(jpeg)]),
        282: (5, "I", [pixels_a_centimetre, 1]),
        283: (5, "I", [pixels_a_centimetre, 1]),
        296: (3, "H", [3]),
        65420: (4, "I", [1]),
        65421: (11, "f", [20.0]),
        65426: (4, "I", starts),
    }
    body, entries = jpeg + b"\0" * (len(jpeg) % 2), b""
    for code, (kind, letter, values) in tags.items():
        packed = struct.pack(f"<{len(values)}{letter}", *values)
        if len(packed) > 4:
            packed, body = struct.pack("<I", 12 + len(body)), body + packed
        entries += struct.pack("<HHI4s", code, kind, len(values) // (2 if kind == 5 else 1), packed)
    directory = struct.pack("<H", len(tags)) + entries + bytes(8 + 4 * len(tags))
    path.write_bytes(b"II*\0" + struct.pack("<Q", 12 + len(body)) + body + directory)
    return np.asarray(PIL.Image.open(buffer))


def feature(geometry, kind, label=None, **properties):
    classification = {} if label is None else {"classification": {"name": label, "color": [1, 2, 3]}}
    properties = {"objectType": kind, **classification, **properties}
    return {"type": "Feature", "geometry": shapely.geometry.mapping(geometry), "properties": properties}


def write_features(path, features):
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return path


def write_cell_counter(path, image, dots):
    """Write the (x, y) dots of each type's name; an empty name is left out, as older releases do."""
    types = "".join(
        f"<Marker_Type><Type>{number}</Type>{f'<Name>{name}</Name>' * bool(name)}"
        + "".join(_element("Marker", MarkerX=x, MarkerY=y, MarkerZ=1) for x, y in own)
        + "</Marker_Type>"
        for number, (name, own) in enumerate(dots.items(), 1)
    )
    properties = _element("Image_Properties", Image_Filename=image)
    path.write_text(_element("CellCounter_Marker_File", Marker_Data=types).replace(">", ">" + properties, 1))
    return path
