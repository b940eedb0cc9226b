"""A reader that follows docs/formats.md and shares no code with CobbleDB."""

import bisect
import io
import struct
from collections import namedtuple
from fractions import Fraction
from pathlib import Path

import zstandard
from xxhash import xxh3_64_intdigest as xxh3

SUMMARY = struct.Struct("<16sQQQQQII")
SEAL = struct.Struct("<IIQ8s")
TOMBSTONE, COMPRESSED, RESTART = 1, 2, 4
ABSENT = object()  # No record, whereas None is a tombstone.

Summary = namedtuple("Summary", "id size records tombstones first last blocks filter_size")
Entry = namedtuple("Entry", "hash offset filter_offset")
Table = namedtuple(
    "Table", "kind compression precision bits replicas commit live previous building receipts"
)
Version = namedtuple("Version", "number partitions models features feed")
Feed = namedtuple("Feed", "source name revision waiting complete_at checkpoints")
Run = namedtuple("Run", "first_commit last_commit summaries")
Receipt = namedtuple("Receipt", "batch built_at commit replaced")
Batch = namedtuple("Batch", "id built_at kind compression precision summaries models")
Routes = namedtuple("Routes", "store nodes tables")
Node = namedtuple("Node", "id address zone")
FRESH, LAGGING, SILENT = range(3)

BYTES, PAGES, TILES = 1, 2, 3
METADATA, TEXT, EMBEDDINGS = 1, 2, 4
PRECISIONS = "f32", "f16", "i8"
Page = namedtuple("Page", "metadata passages embeddings packed")

Features = namedtuple("Features", "items entity time newest set_aside")
Feature = namedtuple(
    "Feature", "name aggregate column conditions windows since earliest missed unseen"
)
Window = namedtuple("Window", "name minutes hop")
COUNT, SUM, MIN, MAX, AVG, VARIANCE, FIRST, LAST = range(8)
TILE_LAYOUTS = "Q", "dd", "d", "d", "Qdd", "Qddd", "dq", "dq"


class Restart(bytes):
    """A value that hides every older record."""


def partition_of(key, bits):
    return xxh3(key) >> 64 - bits


class Fields(io.BytesIO):
    def take(self, layout):
        return struct.unpack("<" + layout, self.read(struct.calcsize("<" + layout)))

    def items(self, take_item, count_layout="I"):
        return [take_item() for _ in range(*self.take(count_layout))]

    def text(self):
        return self.read(*self.take("B")).decode()

    def string(self, flagged_end, start=0):
        data = self.read(flagged_end % 2**31 - start)
        return zstandard.ZstdDecompressor().decompress(data) if flagged_end >> 31 else data


class SealedBody(Fields):
    def __init__(self, data, magic):
        size, version, checksum, found_magic = SEAL.unpack(data[-SEAL.size :])
        assert (version, found_magic) == (1, magic)
        self.start = len(data) - SEAL.size - size
        assert xxh3(data[self.start : -16]) == checksum
        super().__init__(data[self.start : -SEAL.size])

    def finish(self, content):
        """For a file that is nothing but a body and its seal."""
        assert self.start == 0 and not self.read()
        return content

    def summary(self):
        return Summary(*SUMMARY.unpack(self.read(SUMMARY.size)))

    def run(self):
        return Run(*self.take("QQ"), self.items(self.summary))

    def partition(self):
        return *self.take("I"), self.items(self.run)

    def settings(self):
        kind, compression = self.take("BB")
        return kind, compression, PRECISIONS[self.take("B")[0]] if kind == PAGES else None

    def models(self):
        models = dict(self.items(lambda: (self.text(), *self.take("I"))))
        assert list(models) == sorted(models)
        return models

    def feed(self):
        [source] = self.take("16s")
        if not any(source):
            return None
        fields = source, self.text(), *self.take("QQQ")
        return Feed(*fields, dict(self.items(self.checkpoint)))

    def checkpoint(self):
        return self.text(), (*self.take("QQ"), self.read(*self.take("I")))

    def feature(self):
        fields = self.text(), *self.take("B"), self.text()
        conditions = self.items(lambda: (self.text(), *self.take("B"), self.text()))
        windows = self.items(lambda: Window(self.text(), *self.take("II")))
        return Feature(*fields, conditions, windows, *self.take("qqqQ"))

    def features(self):
        items = self.items(self.feature)
        return items and Features(items, self.items(self.text), self.text(), *self.take("qQ"))

    def version(self, kind):
        [number] = self.take("Q")
        if number == 0:
            return None
        self.take("16s")  # Its writer's intent.
        partitions = dict(self.items(self.partition))
        models = self.models() if kind == PAGES else None
        features = self.features() if kind == TILES else None
        return Version(number, partitions, models, features, None if kind == BYTES else self.feed())

    def receipt(self):
        return Receipt(*self.take("16sQQB"))

    def table(self):
        name, settings = self.text(), (*self.settings(), *self.take("BBQ"))
        self.take("QQB")  # The stamp, the versions begun, and whether one is staged.
        versions = [self.version(settings[0]) for _ in range(3)]
        self.take("Q")  # The receipt horizon.
        return name, Table(*settings, *versions, self.items(self.receipt))


def decode_manifest(data):
    body = SealedBody(data, b"CobbleMF")
    body.take("16s16s")  # The store's id, and that of the store that it is a backup of.
    tables = dict(body.items(body.table))
    assert list(tables) == sorted(tables)
    return body.finish(tables)


def read_manifest(store):
    return decode_manifest(Path(store, "MANIFEST").read_bytes())


def segment_names(table):
    """The files of all its versions."""
    return {
        summary.id.hex() + ".seg"
        for version in filter(None, (table.live, table.previous, table.building))
        for runs in version.partitions.values()
        for run in runs
        for summary in run.summaries
    }


def read_batch(directory):
    body = SealedBody(Path(directory, "BATCH").read_bytes(), b"CobbleBT")
    batch = Batch(*body.take("16sQ"), *body.settings(), body.items(body.summary), None)
    return body.finish(batch._replace(models=body.models()) if batch.kind == PAGES else batch)


def decode_routes(data):
    """Each table is a list of partitions, and each of those maps a Node to its standing."""
    body = SealedBody(data, b"CobbleRT")
    [store] = body.take("16s")
    nodes = body.items(lambda: Node(*body.take("16s"), body.text(), body.text()))

    def partition():
        return {nodes[n]: standing for n, standing in body.items(lambda: body.take("HB"), "B")}

    tables = dict(body.items(lambda: (body.text(), body.items(partition))))
    return body.finish(Routes(store, nodes, tables))


def decode_strings(section, count):
    fields = Fields(section)
    ends = fields.take(f"{count}I")
    strings = [fields.string(end, start=fields.tell() - 4 * count) for end in ends]
    assert not fields.read()
    return strings


def decode_rows(section, precision, dimension):
    if precision == "i8":
        rows = struct.iter_unpack(f"<f{dimension}b", section)
        return [[scale * step for step in steps] for scale, *steps in rows]
    code = "e" if precision == "f16" else "f"
    return list(map(list, struct.iter_unpack(f"<{dimension}{code}", section)))


def decode_page(key, value):
    """A passage is its text and its other fields. A part that is not there is None or empty."""
    head = Fields(value)
    checksum, head_size, passage_count, packed, section_count = head.take("QHIBB")
    assert head_size <= 2560 and xxh3(value[8:head_size], xxh3(key, 1)) == checksum
    sections = io.BytesIO(value[head_size:])
    metadata, strings, embeddings, order = None, [], {}, []
    for _ in range(section_count):
        part, size, checksum, count = head.take("BIQI")
        section = sections.read(size)
        assert xxh3(section) == checksum
        order.append(part)
        if part == METADATA:
            [metadata] = decode_strings(section, 1)
        elif part == TEXT:
            strings += decode_strings(section, 2 * count)
        else:
            precision, model = PRECISIONS[head.take("B")[0]], head.text()
            embeddings[model] = decode_rows(section, precision, count)
            assert part == EMBEDDINGS and len(embeddings[model]) == passage_count
    assert head.tell() == head_size and not sections.read()
    assert order == sorted(order) and order.count(TEXT) <= 64
    assert list(embeddings) == sorted(embeddings) and len(strings) in (0, 2 * passage_count)
    return Page(metadata, list(zip(strings[::2], strings[1::2], strict=True)), embeddings, packed)


def decode_tiles(value):
    """For each feature's place, its tiles by minute."""
    fields, tracks = Fields(value), {}
    while fields.tell() < len(value):
        feature, aggregate, count = fields.take("BBI")
        minutes = fields.take(f"{count}i")
        assert count and list(minutes) == sorted(set(minutes)) and feature > max(tracks, default=-1)
        tracks[feature] = {minute: fields.take(TILE_LAYOUTS[aggregate]) for minute in minutes}
    return tracks


def add_tiles(aggregate, tiles):
    if aggregate in (COUNT, SUM):
        return sum(map(sum, tiles))
    if not tiles:
        return None
    if aggregate in (MIN, MAX):
        return (min if aggregate == MIN else max)(tiles)[0]
    if aggregate in (FIRST, LAST):
        return (min if aggregate == FIRST else max)(tiles, key=lambda tile: tile[::-1])[0]
    total = sum(tile[0] for tile in tiles)
    if aggregate == AVG:
        return sum(a + b for _, a, b in tiles) / total
    parts = [(count, Fraction(a) + Fraction(b), squares) for count, a, b, squares in tiles]
    mean = sum(count * its for count, its, _ in parts) / total
    return sum(squares + count * (its - mean) ** 2 for count, its, squares in parts) / total


class Segment:
    def __init__(self, directory, summary, kind=BYTES):
        self.summary = summary
        self.data = Path(directory, summary.id.hex() + ".seg").read_bytes()
        self.blocks_read = 0
        footer = SealedBody(self.data, b"CobbleSG")
        assert footer.summary() == summary and summary.size == len(self.data)

        filters_at = footer.start - summary.filter_size
        index_at = filters_at - 16 * (summary.blocks + 1)
        index, self.filters = self.data[index_at:filters_at], self.data[filters_at : footer.start]
        assert footer.take("BQQ") == (kind, xxh3(index), xxh3(self.filters)) and not footer.read()
        self.index = [Entry(*entry) for entry in struct.iter_unpack("<QII", index)]
        assert self.index[0] == (summary.first, 0, 0)
        assert self.index[-1] == (summary.last, index_at, summary.filter_size)

    def read_block(self, number):
        self.blocks_read += 1
        offset = self.index[number].offset
        block = self.data[offset : self.index[number + 1].offset]
        checksum, count = struct.unpack_from("<QH", block)
        seed = (int.from_bytes(self.summary.id[:8], "little") + offset) % 2**64
        assert xxh3(block[8:], seed) == checksum
        assert count == 1 or len(block) <= 4096

        tags, starts = block[10 : 10 + count], struct.unpack_from(f"<{count}H", block, 10 + count)
        records = {}
        for tag, start, end in zip(tags, starts, (*starts[1:], len(block)), strict=True):
            flags, key_size = struct.unpack_from("<BH", block, start)
            value_at = start + 3 + key_size
            key, value = block[start + 3 : value_at], block[value_at:end]
            assert tag == xxh3(key) % 256
            if len(block) > 4096:
                assert block[13:start] == struct.pack("<Q", xxh3(block[21 : value_at + 8], seed))
            if flags == COMPRESSED:
                value = zstandard.ZstdDecompressor().decompress(value)
            if flags == RESTART:
                value = Restart(value)
            records[key] = None if flags == TOMBSTONE else value
        return records

    def records(self):
        records = {}
        for number in range(self.summary.blocks):
            records |= self.read_block(number)
        assert list(records) == sorted(records, key=lambda key: (xxh3(key), key))
        assert len(records) == self.summary.records
        assert list(records.values()).count(None) == self.summary.tombstones
        return records

    def may_hold(self, number, key_hash):
        entry, following = self.index[number : number + 2]
        bits = self.filters[entry.filter_offset : following.filter_offset]
        if key_hash == entry.hash or not bits:
            return key_hash == entry.hash
        x = key_hash
        for _ in range(7):
            x = (x * 0x9E3779B97F4A7C15 + 1) % 2**64
            bit = ((x >> 32) * 8 * len(bits)) >> 32
            if not bits[bit // 8] >> bit % 8 & 1:
                return False
        return True

    def find(self, key):
        key_hash = xxh3(key)
        after = bisect.bisect(self.index, key_hash, hi=self.summary.blocks, key=lambda e: e.hash)
        for number in reversed(range(after)):
            if self.may_hold(number, key_hash) and key in (block := self.read_block(number)):
                return block[key]
            if self.index[number].hash != key_hash:
                break
        return ABSENT


class Reader:
    """One version of a table in a directory store."""

    def __init__(self, store, table, version):
        self.bits, self.features = table.bits, version.features
        directory = Path(store, "segments")
        self.partitions = {  # The segments of older runs come first.
            number: [Segment(directory, s, table.kind) for run in runs for s in run.summaries]
            for number, runs in version.partitions.items()
        }

    def scan(self):
        records = {
            key: value
            for number, segments in self.partitions.items()
            for segment in segments
            for key, value in segment.records().items()
            if partition_of(key, self.bits) == number
        }
        return {key: value for key, value in records.items() if value is not None}

    def get(self, key):
        segments = self.partitions[partition_of(key, self.bits)]
        found = (segment.find(key) for segment in reversed(segments))
        return next((value for value in found if value is not ABSENT), None)

    def tiles(self, key):
        """Of each record that counts."""
        for segment in reversed(self.partitions[partition_of(key, self.bits)]):
            if (value := segment.find(key)) not in (None, ABSENT):
                yield decode_tiles(value)
            if value is None or isinstance(value, Restart):
                break

    def row(self, key, minute):
        """An entity's features, read during that minute."""
        records, row = list(self.tiles(key)), {}
        for place, feature in enumerate(self.features.items):
            for name, minutes, hop in feature.windows:
                start = (minute - minutes) // hop * hop
                tracks = (record.get(place, {}).items() for record in records)
                firsts = (next((t for m, t in track if m >= start), None) for track in tracks)
                row[name] = add_tiles(feature.aggregate, list(filter(None, firsts)))
        return row

    def blocks_read(self):
        return sum(s.blocks_read for segments in self.partitions.values() for s in segments)
