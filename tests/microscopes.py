"""Small files in the vendors' formats. Zeiss's library writes CZI; the others are laid out here."""

import struct

import numpy as np


def write_czi(path, scenes, um):
    """Each scene is depth × height × width × RGB."""
    from pylibCZIrw import czi  # noqa: PLC0415

    with czi.create_czi(str(path)) as file:
        for scene, planes in enumerate(scenes):
            for depth, plane in enumerate(planes):
                pixels = np.ascontiguousarray(plane[..., ::-1])
                file.write(pixels, (1000 * scene, 0), {"Z": depth}, scene=scene)
        file.write_metadata(scale_x=um * 1e-6, scale_y=um * 1e-6)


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
