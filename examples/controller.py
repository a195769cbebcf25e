#!/usr/bin/env python3
"""A small controller for drover: it sends a request, follows the reports, and sends a stop on Ctrl-C.

    python3 controller.py amqp://user:password@localhost/%2f request.json

It needs pika, and it takes every report off the queue, so do not run it beside another controller.
"""

import json
import signal
import sys
import uuid
from pathlib import Path
from typing import Any

import pika
from pika.adapters.blocking_connection import BlockingChannel

Message = dict[str, Any]

REQUESTS, STOPS, REPORTS = "naily", "naily_service", "nailgun"


def send(channel: BlockingChannel, exchange: str, message: Message) -> None:
    properties = pika.BasicProperties(content_type="application/json", delivery_mode=2)
    channel.basic_publish(exchange, REQUESTS, json.dumps(message), properties, mandatory=True)


def stop(channel: BlockingChannel, target: str) -> str:
    """Ask for a graceful stop, and return the id under which it will be answered."""
    # The broker forgets this exchange when it restarts.
    channel.exchange_declare(STOPS, "fanout", auto_delete=True)
    channel.queue_bind(STOPS, STOPS)
    args = {"task_uuid": str(uuid.uuid4()), "stop_task_uuid": target}
    send(channel, STOPS, {"method": "stop_deploy_task", "respond_to": "stop_deployment_resp", "args": args})
    return args["task_uuid"]


def show(report: Message) -> None:
    for entry in report.get("nodes", []):
        if "task_status" in entry:
            print(f"node {entry['uid']}: task {entry['deployment_graph_task_name']} {entry['task_status']}")
        if "status" in entry:
            print(f"node {entry['uid']}: {entry['status']} {entry.get('error_msg', '')}".rstrip())
    if "status" in report:
        print(f"deployment: {report['status']} {report.get('error', '')}".rstrip())
    sys.stdout.flush()


def deploy(channel: BlockingChannel, request: Message) -> bool:
    """Follow a request to its end, and tell whether it ended ready."""
    interrupts: list[int] = []
    signal.signal(signal.SIGINT, lambda number, _: interrupts.append(number))

    # drover ignores a task_uuid that it has seen, which makes it safe to send a request again.
    deployment = request["args"]["task_uuid"] = str(uuid.uuid4())
    send(channel, REQUESTS, request)

    awaited, seen, status = deployment, 0, "running"
    for delivery, _, body in channel.consume(REPORTS, inactivity_timeout=0.2):
        if interrupts and awaited == deployment:
            # A stop is answered after its target's final report.
            awaited = stop(channel, deployment)
            print("stopping: running tasks are awaited", flush=True)
        if delivery is None:
            continue
        report = json.loads(body)["args"]
        # After a fault a report may come again, with the same seq.
        if report["task_uuid"] == deployment and report["seq"] > seen:
            seen, status = report["seq"], report.get("status", status)
            show(report)
        channel.basic_ack(delivery.delivery_tag)
        if report["task_uuid"] == awaited and report.get("status") in ("ready", "error"):
            break
    return status == "ready"


def main() -> int:
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    request = json.loads(Path(sys.argv[2]).read_bytes())
    with pika.BlockingConnection(pika.URLParameters(sys.argv[1])) as connection:
        channel = connection.channel()
        channel.confirm_delivery()
        return 0 if deploy(channel, request) else 2


if __name__ == "__main__":
    sys.exit(main())
