import asyncio
import socket
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from distributed.comm.tcp import TCP
from numpy.testing import assert_array_equal
from tornado.iostream import IOStream

from fastgbdt.dask.links import SocketLink
from fastgbdt.dask.network import Network


def linked_pair():
    async def link(end):
        return SocketLink(TCP(IOStream(end), "", ""))

    with socket.create_server(("127.0.0.1", 0)) as server:
        ends = socket.create_connection(server.getsockname()), server.accept()[0]
    return [asyncio.run(link(end)) for end in ends]


def never():
    pass


def test_both_ends_can_send_more_than_the_sockets_hold():
    links, values = linked_pair(), [np.arange(3_000_000), {"text": "x" * 20_000_000}]
    with ThreadPoolExecutor() as pool:
        second, first = pool.map(SocketLink.swap, links, values, [never, never])
    assert_array_equal(first, values[0])
    assert second == values[1]
    links[0].close()
    with pytest.raises(ConnectionError):
        links[1].swap(1, never)
    links[1].close()


def test_a_wait_for_a_silent_end_can_be_given_up():
    links = linked_pair()
    with pytest.raises(SystemExit):
        links[0].swap(1, sys.exit)
    for link in links:
        link.close()


@pytest.mark.parametrize("n_workers", [1, 2, 5, 7, 8, 12])
def test_every_worker_gets_the_sum_in_few_steps(n_workers, monkeypatch):
    monkeypatch.setattr(Network, "check", lambda _: None)
    addresses = list(map(str, range(n_workers)))
    workers = [type("Worker", (), {"address": address}) for address in addresses]
    networks = [Network(worker, "", "", addresses, n_workers - 1) for worker in workers]
    for index, network in enumerate(networks):
        for partner in network.neighbours:
            if partner < index:
                network._links[partner], networks[partner]._links[index] = linked_pair()
    with ThreadPoolExecutor(n_workers) as pool:
        sums = pool.map(lambda index: networks[index].combine(np.add, np.array([2**index])), range(n_workers))
    assert [total.tolist() for total in sums] == [[2**n_workers - 1]] * n_workers
    assert max(len(network.neighbours) for network in networks) <= n_workers.bit_length()
    for network in networks:
        for link in network._links.values():
            link.close()
