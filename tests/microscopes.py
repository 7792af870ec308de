"""Small files in the vendors' formats, laid out by hand."""

import struct

import numpy as np


def write_czi(path, scenes, um):
    """Each scene is depth × height × width × RGB."""
    data, entries = bytes(544), []
    for scene, planes in enumerate(scenes):
        for depth, plane in enumerate(planes):
            spans = {"X": (1000 * scene, plane.shape[1]), "Y": (0, len(plane))}
            spans |= {"C": (0, 1), "Z": (depth, 1), "S": (scene, 1)}
            entry = struct.pack("<2siqii6xi", b"DV", 3, len(data), 0, 0, len(spans))
            for axis, (start, size) in spans.items():
                entry += struct.pack("<4siifi", axis.encode(), start, size, 0, size)
            entries.append(entry)
            head = struct.pack("<iiq", 0, 0, plane.size) + entry
            data += _segment(b"ZISRAWSUBBLOCK", head.ljust(256, b"\0") + plane[..., ::-1].tobytes())
    sizes = "".join(f'<Distance Id="{axis}"><Value>{um * 1e-6}</Value></Distance>' for axis in "XY")
    text = f"<ImageDocument><Metadata><Scaling><Items>{sizes}</Items></Scaling></Metadata>"
    text += "</ImageDocument>"
    metadata = _segment(b"ZISRAWMETADATA", struct.pack("<i252x", len(text)) + text.encode())
    directory = _segment(
        b"ZISRAWDIRECTORY", struct.pack("<i124x", len(entries)) + b"".join(entries)
    )
    header = struct.pack("<i48xqq444x", 1, len(data) + len(metadata), len(data))
    path.write_bytes(_segment(b"ZISRAWFILE", header) + data[544:] + metadata + directory)


def _segment(name, content):
    return struct.pack("<16sqq", name, len(content), len(content)) + content


def write_lif(path, scenes, um):
    """Rows are padded by a pixel in every other scene, as colour cameras pad them."""
    elements, blocks = "", b""
    for number, planes in enumerate(scenes):
        depth, height, width, _ = planes.shape
        stored = np.pad(planes[..., ::-1], [(0, 0), (0, 0), (0, number % 2), (0, 0)])
        channels = "".join(
            f'<ChannelDescription DataType="0" ChannelTag="{3 - place}" Resolution="8" Min="0" '
            'Max="255" NameOfMeasuredQuantity="" Unit="" LUTName="" IsLUTInverted="0" '
            f'BytesInc="{place}" BitInc="0"/>'
            for place in range(3)
        )
        dimensions = "".join(
            f'<DimensionDescription DimID="{axis}" NumberOfElements="{count}" Origin="0" '
            f'Length="{(count - 1) * um * 1e-6}" Unit="m" '
            f'BytesInc="{stored.strides[3 - axis]}" BitInc="0"/>'
            for axis, count in enumerate((width, height, depth), 1)
        )
        elements += (
            f'<Element Name="{number}"><Data><Image><ImageDescription>'
            f"<Channels>{channels}</Channels><Dimensions>{dimensions}</Dimensions>"
            f'</ImageDescription></Image></Data><Memory Size="{stored.size}" '
            f'MemoryBlockID="B{number}"/></Element>'
        )
        blocks += struct.pack("<IIBQBI", 0x70, 18, 0x2A, stored.size, 0x2A, 2)
        blocks += f"B{number}".encode("utf-16-le") + stored.tobytes()
    text = (
        '<LMSDataContainerHeader Version="2"><Element Name="Project"><Data><Experiment/></Data>'
        f"<Children>{elements}</Children></Element></LMSDataContainerHeader>"
    )
    header = struct.pack("<IIBI", 0x70, 2 * len(text) + 5, 0x2A, len(text))
    path.write_bytes(header + text.encode("utf-16-le") + blocks)


def write_nd2(path, scenes, um):
    (planes,) = scenes
    depth, height, width, _ = planes.shape
    attributes = {"uiWidth": width, "uiHeight": height, "uiWidthBytes": 3 * width, "uiComp": 3}
    attributes |= {"uiBpcInMemory": 8, "uiBpcSignificant": 8, "uiSequenceCount": depth}
    picture = {"bCalibrated": bool(um), "dCalibration": float(um)}
    plane = {"uiCompCount": 3, "pFluorescentProbe": {"m_uiColor": 0}}
    picture["sPicturePlanes"] = {"uiCount": 1, "sPlaneNew": {"a0": plane}}
    loop = {"eType": 4, "uLoopPars": {"uiCount": depth, "dZStep": 1.0, "iType": 2}}
    chunks = {
        b"ImageAttributesLV!": _variant("SLxImageAttributes", attributes),
        b"ImageMetadataSeqLV|0!": _variant("SLxPictureMetadata", picture),
        b"ImageMetadataLV!": _variant("SLxExperiment", loop),
    }
    for number, pixels in enumerate(planes):
        chunks[b"ImageDataSeq|%d!" % number] = bytes(8) + pixels[..., ::-1].tobytes()
    data, index = _chunk(b"ND2 FILE SIGNATURE CHUNK NAME01!", b"Ver3.0".ljust(64, b"\0")), b""
    for name, content in chunks.items():
        index += name + struct.pack("<QQ", len(data), len(content))
        data += _chunk(name.ljust(4072, b"\0"), content)
    index += b"ND2 CHUNK MAP SIGNATURE 0000001!" + struct.pack("<Q", len(data))
    path.write_bytes(data + _chunk(b"ND2 FILEMAP SIGNATURE NAME 0001!", index))


def _chunk(name, content):
    return struct.pack("<IIQ", 0x0ABECEDA, len(name), len(content)) + name + content


def _variant(name, value):
    kind, form = {bool: (1, "?"), int: (3, "I"), float: (6, "d"), dict: (11, "")}[type(value)]
    head = bytes([kind, len(name) + 1]) + f"{name}\0".encode("utf-16-le")
    if form:
        return head + struct.pack(f"<{form}", value)
    body = b"".join(_variant(*item) for item in value.items())
    return (
        head
        + struct.pack("<IQ", len(value), len(head) + 12 + len(body))
        + body
        + bytes(8 * len(value))
    )
