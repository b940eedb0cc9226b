"""A node notices every change to the tables."""

from programs import cobble, load, start_load, wait_until
from protocol import MISSING


def test_a_node_sees_a_delete_that_is_made_as_an_unfinished_table_goes(cluster):
    [node] = cluster.start(nodes=1, router=False).nodes
    start_load({}, "--replace", "--format", "jsonl", table="fresh")
    wait_until(lambda: cluster.sql("SELECT FROM tables WHERE rebuild IS NOT NULL"))
    load({b"a": b"1"})  # To have this, the node must have seen both tables.

    with node.paused():
        cobble("abort", cluster.store, "fresh")
        deleting = start_load({b"a": None}).end_input()
        wait_until(lambda: cluster.tables()["t"].commit == 2)
    deleting.finish()
    wait_until(lambda: [a.code for a in cluster.held_by(node, [b"a"]).values()] == [MISSING])
