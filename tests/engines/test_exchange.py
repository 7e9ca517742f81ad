import threading

import numpy as np
import pytest
from pyarrow import flight

from spark_mlp.engines.exchange import Caller, Listener
from spark_mlp.network.blocks import Sums


@pytest.mark.parametrize("headers", [[], [(b"x-secret", b"0" * 64)]])
def test_a_client_without_the_secret_learns_nothing_and_disturbs_nothing(headers):
    with Listener("127.0.0.1", 1, "float64") as listener:
        caller = Caller(f"127.0.0.1:{listener.port}", listener.secret, "float64", 5)
        task = threading.Thread(
            target=caller.serve, args=(0, lambda: lambda w, step: Sums(step, 1, 2 * w, 7))
        )
        task.start()
        assert listener.wait(10)
        listener.ask(np.array([1.0, 2.0]), 3)

        options = flight.FlightCallOptions(headers=headers, timeout=5)
        with flight.connect(f"grpc://{caller.address}") as stranger:
            for call in (
                lambda: stranger.do_action(flight.Action("sums", bytes(40)), options),
                lambda: stranger.list_actions(options),
                lambda: stranger.list_flights(b"", options),
            ):
                with pytest.raises(flight.FlightUnauthenticatedError):
                    list(call())

        assert listener.wait(10)
        (answer,) = listener.answers.values()
        listener.dismiss()
        task.join()
    assert (answer.loss, answer.gradient.tolist(), answer.checksum) == (3, [2, 4], 7)
