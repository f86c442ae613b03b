"""Start a Python process for each worker that Flink asks for. Argument: HOST:PORT to listen on.

Beam's own pool listens on every interface, and finds a worker by an id that is unique only within one task
manager. These workers use this interpreter's packages and install nothing.
"""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Thread

import grpc
from apache_beam.portability.api import beam_fn_api_pb2 as messages
from apache_beam.portability.api import beam_fn_api_pb2_grpc as services
from apache_beam.portability.api import beam_provision_api_pb2, beam_provision_api_pb2_grpc
from google.protobuf import json_format, text_format


def worker_environment(request: messages.StartWorkerRequest) -> dict[str, str]:
    """The variables from which Beam's worker learns its job, as its container would set them."""
    with grpc.insecure_channel(request.provision_endpoint.url) as channel:
        provision = beam_provision_api_pb2_grpc.ProvisionServiceStub(channel)
        question = beam_provision_api_pb2.GetProvisionInfoRequest()
        job = provision.GetProvisionInfo(question, metadata=[("worker_id", request.worker_id)]).info
    return {
        "WORKER_ID": request.worker_id,
        "CONTROL_API_SERVICE_DESCRIPTOR": text_format.MessageToString(request.control_endpoint),
        "LOGGING_API_SERVICE_DESCRIPTOR": text_format.MessageToString(request.logging_endpoint),
        "PIPELINE_OPTIONS": json_format.MessageToJson(job.pipeline_options),
        "RUNNER_CAPABILITIES": " ".join(job.runner_capabilities),
    }


class WorkerPool(services.BeamFnExternalWorkerPoolServicer):
    def StartWorker(self, request: messages.StartWorkerRequest, _: object) -> messages.StartWorkerResponse:
        command = [sys.executable, "-m", "apache_beam.runners.worker.sdk_worker_main"]
        one_thread = {"OPENBLAS_NUM_THREADS": "1"}  # or the workers of one machine compete for its cores
        worker = subprocess.Popen(command, env=one_thread | os.environ | worker_environment(request))
        Thread(target=worker.wait, daemon=True).start()  # leaves no zombie
        return messages.StartWorkerResponse()

    def StopWorker(self, request: messages.StopWorkerRequest, _: object) -> messages.StopWorkerResponse:
        """Nothing to do: a worker ends when its task manager hangs up."""
        return messages.StopWorkerResponse()


def serve(address: str) -> None:
    server = grpc.server(ThreadPoolExecutor())
    services.add_BeamFnExternalWorkerPoolServicer_to_server(WorkerPool(), server)
    server.add_insecure_port(address)
    server.start()
    server.wait_for_termination()


if __name__ == "__main__":
    serve(sys.argv[1])
