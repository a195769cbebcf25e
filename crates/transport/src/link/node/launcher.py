"""Does for a playbook's attempts what `start.sh` does, with one process for each in place of five.

It keeps the same records, and ends with its connection and its last attempt. A module is a fork of it, and
so finds Ansible's libraries imported. It needs Python 3.8, and where it cannot run the shell does its work.
"""

from __future__ import annotations

import sys

# With -c it would import from the current folder.
sys.path[:] = filter(None, sys.path)

import binascii  # noqa: E402
import os  # noqa: E402
import select  # noqa: E402
import time  # noqa: E402

# Every import costs each connection time. `typing` is large, and `signal` only wraps numbers in enums.
TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    from collections.abc import Callable
    from typing import Any, NoReturn
else:
    import _signal as signal

REQUESTS, CLAIM, FRAMES = 5, 8, 9
# A frame must fit the 4,096 bytes that a pipe takes in one piece.
MAX_INLINE_BYTES = 2816
MAX_OVERSHOOT = 1 << 20
# As under Ansible, children may print after the exit, as the `tee` of `exec > >(tee log)` does.
CHILDRENS_SILENCE_SECONDS, MOST_SECONDS_FOR_CHILDREN = 1, 10
READ_ONCE = ("/etc/ld.so.cache", "/etc/localtime", "/etc/nsswitch.conf", "/usr/lib/locale")
DESCRIPTORS_OF_AN_ATTEMPT, SPARE_DESCRIPTORS = 5, 32
CANNOT_START, HALTED_BEFORE_START = 126, 125
IGNORED = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGPIPE, signal.SIGXFSZ)


def append(descriptor: int, data: bytes) -> bool:
    """False on a full disk, which must not hurt a command that runs."""
    try:
        return os.write(descriptor, data) == len(data)
    except OSError:
        return False


def read_file(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.read()


def as_sent(text: str) -> bytes:
    """The bytes that a script would have, whatever the node's locale is."""
    return text.encode("utf-8", "surrogateescape")


class Stream:
    """A pipe from a command, and the file that keeps it near its cap."""

    def __init__(self, name: str, path: str, half_cap: int) -> None:
        self.name, self.half_cap, self.head, self.size = name, half_cap, b"", 0
        self.is_whole, self.heard_at = True, 0.0
        self.file = os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o666)
        self.pipe, self.inlet = os.pipe()
        os.set_blocking(self.pipe, False)

    def take(self, most: int = 65536) -> bool | None:
        """Whether the pipe had more, or None at its end."""
        try:
            data = os.read(self.pipe, most)
        except BlockingIOError:
            return False
        self.heard_at = time.monotonic()
        self.head += data[: MAX_INLINE_BYTES + 1 - len(self.head)]
        self.store(data, MAX_OVERSHOOT)
        return True if data else None

    def store(self, data: bytes, overshoot: int) -> None:
        """Nothing follows a gap, so drover knows a file with one by the lack of its ender."""
        self.is_whole = self.is_whole and (not data or append(self.file, data))
        self.size += len(data) if self.is_whole else 0
        if self.size > 2 * self.half_cap + 256 + overshoot:
            self.trim()

    def trim(self) -> None:
        try:
            tail = os.pread(self.file, self.half_cap + 128, self.size - self.half_cap - 128)
            os.ftruncate(self.file, self.half_cap)
            append(self.file, b"\n[... output cut ...]\n" + tail)
            self.size = os.fstat(self.file).st_size
        except OSError:
            return

    def end(self, ender: bytes) -> str:
        """Gives the output as a frame has it."""
        if self.take(MAX_OVERSHOOT) is not None and self.take() is not None:
            self.leave_to_cat()
        self.store(ender, 0)
        os.close(self.pipe)
        os.close(self.file)
        is_short = len(self.head) <= MAX_INLINE_BYTES
        return "=" + binascii.b2a_base64(self.head, newline=False).decode() if is_short else "some"

    def leave_to_cat(self) -> None:
        """A child of the command may write for ever, and must not be hurt when this process ends."""
        os.set_blocking(self.pipe, True)
        try:
            actions = [(os.POSIX_SPAWN_DUP2, self.pipe, 0)]
            os.posix_spawnp("cat", ["cat"], os.environ, file_actions=actions, setsigdef=[signal.SIGTERM])
        except OSError:
            return


class Attempt:
    def __init__(self, name: str, files: str, token: str, claim: int) -> None:
        self.name, self.files, self.inputs, self.claim = name, files, f"{files}.{token}", claim
        self.streams: list[Stream] = []
        self.status, self.exited_at = 0, 0.0

    def deadline_of_children(self) -> float:
        heard_at = max(self.exited_at, *(stream.heard_at for stream in self.streams))
        return min(heard_at + CHILDRENS_SILENCE_SECONDS, self.exited_at + MOST_SECONDS_FOR_CHILDREN)

    def descriptors(self) -> list[tuple[int, int]]:
        return [(self.streams[0].inlet, 1), (self.streams[-1].inlet, 2), (self.claim, CLAIM)]

    def spawn(self, environment: dict[bytes, bytes]) -> int:
        locale = [environment[b"LC_ALL"]] if b"LC_ALL" in environment else []
        return os.posix_spawn(
            "/bin/sh",
            [b"sh", b"-c", b'. "$1"', b"sh", os.fsencode(f"{self.inputs}.sh"), *locale],
            environment,
            file_actions=[(os.POSIX_SPAWN_DUP2, *pair) for pair in self.descriptors()],
            setsid=True,
            setsigdef=IGNORED,
        )

    def fork(self, job: dict[str, Any], run: Callable[[], object]) -> int:
        child = os.fork()
        if child == 0:
            try:
                self.enter(job)
                exit_after(run)
            finally:
                os._exit(CANNOT_START)
        return child

    def enter(self, job: dict[str, Any]) -> None:
        """What a script's prologue does, in the same order, and then its first commands."""
        os.setsid()
        signal.set_wakeup_fd(-1)
        for number in (signal.SIGCHLD, signal.SIGHUP, signal.SIGQUIT, signal.SIGTERM):
            signal.signal(number, signal.SIG_DFL)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        for pair in self.descriptors():
            os.dup2(*pair)
        line = b"group %d %d %s" % (
            os.getpid(),
            os.getppid(),
            read_file("/proc/self/stat").rpartition(b") ")[2],
        )
        if not append(CLAIM, line) or not os.path.exists(f"{self.inputs}.sh"):
            os._exit(HALTED_BEFORE_START)
        os.dup2(os.open(f"{self.inputs}.0", os.O_RDONLY), 0)
        os.closerange(3, max(map(int, os.listdir("/proc/self/fd"))) + 1)
        folder = as_sent(job["folder"] or "")
        if os.access(folder, os.X_OK):
            os.chdir(folder)
            os.environb[b"PWD"] = folder
        os.environb.update({as_sent(name): as_sent(value) for name, value in job["environment"].items()})
        os.environb[b"drover_code"] = os.fsencode(job["archive"])

    def wake_watchers(self) -> None:
        try:
            watchers = os.open(f"{self.files}.wake", os.O_RDWR | os.O_NONBLOCK)
        except OSError:
            return
        append(watchers, b"\n" * 64)
        os.close(watchers)


def exit_after(run: Callable[[], object]) -> NoReturn:
    """Ends as Python does, but for freeing its memory, which would take longer than most modules."""
    import atexit
    import gc

    status: object = 0
    try:
        run()
    except SystemExit as ending:
        status = ending.code or 0
    except BaseException as error:
        sys.excepthook(type(error), error, error.__traceback__)
        status = 1
    if not isinstance(status, int):
        print(status, file=sys.stderr)
        status = 1
    if "threading" in sys.modules:
        sys.modules["threading"]._shutdown()
    atexit._run_exitfuncs()
    # That writes the files which were left open.
    gc.collect()
    for stream in (sys.stdout, sys.stderr):
        if not stream.closed:
            stream.flush()
    os._exit(status & 255)


class Archives:
    """The archives of modules, each with a `drover_node` that can ready this process for its forks."""

    def __init__(self, folder: str) -> None:
        import site

        self.folder = folder
        self.runners: dict[str, Any] = {}
        self.imported: dict[str, int] = {}
        packages = [*sys.path, *site.getsitepackages(), site.getusersitepackages()]
        self.watched = [sys.executable, *packages, *READ_ONCE]
        self.seen = self.versions()

    def versions(self) -> list[tuple[int, int]]:
        found = [os.stat(path) for path in self.watched if os.access(path, os.F_OK)]
        return [(about.st_ino, about.st_ctime_ns) for about in found]

    def ready(self, job: dict[str, Any]) -> Callable[[], object] | None:
        """None if a fork could differ from a new process, as it could after a package was installed."""
        import zipimport

        if self.versions() != self.seen:
            return None
        archive = f"{self.folder}/{job['code']}.zip"
        if archive not in self.runners:
            runner = type(sys)("drover_node")
            exec(zipimport.zipimporter(archive).get_data("drover_node.py"), vars(runner))
            self.runners[archive] = runner
        runner = sys.modules["drover_node"] = self.runners[archive]
        if not runner.warm_up(archive, self.imported):
            return None
        job["archive"] = archive
        if job["reads_program"]:
            return lambda: exec(sys.stdin.buffer.read(), {"__name__": "__main__"})
        return lambda: runner.run(None)


class Launcher:
    def __init__(self, tag: str, boot: str, ender: str, root: str, python: str) -> None:
        self.tag, self.boot, self.root, self.ender = tag, boot, root, ender
        # A wrapper, such as a version manager's, may choose another Python next time.
        may_fork = not sys.flags.no_site and os.path.samefile(python, sys.executable)
        self.archives = Archives(f"{root}/code") if may_fork else None
        self.most_attempts = (os.sysconf("SC_OPEN_MAX") - SPARE_DESCRIPTORS) // DESCRIPTORS_OF_AN_ATTEMPT
        # Python has added to its own.
        variables = (entry.partition(b"=") for entry in read_file("/proc/self/environ").split(b"\0"))
        self.environment = {name: value for name, _, value in variables if name}
        self.running: dict[int, Attempt] = {}
        self.exited: list[Attempt] = []
        self.unsaid: list[bytes] = []
        self.events = select.poll()
        self.handlers: dict[int, Callable[[], object]] = {}

    def follow(self, descriptor: int, handler: Callable[[], object], event: int = select.POLLIN) -> None:
        self.handlers[descriptor] = handler
        self.events.register(descriptor, event)

    def drop(self, descriptor: int) -> None:
        if self.handlers.pop(descriptor, None):
            self.events.unregister(descriptor)

    def serve(self) -> None:
        alarm, ringer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(ringer, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        self.follow(alarm, lambda: self.reap(alarm))
        self.follow(REQUESTS, self.take_request)
        while REQUESTS in self.handlers or self.running or self.exited or self.unsaid:
            events = self.events.poll(100 if self.exited else None)
            for descriptor, handler in [(ready, self.handlers[ready]) for ready, _ in events]:
                # An earlier one may have closed it.
                if self.handlers.get(descriptor) is handler:
                    handler()
            for attempt in list(filter(self.has_said_all, self.exited)):
                self.exited.remove(attempt)
                self.finish(attempt, attempt.status)

    def has_said_all(self, attempt: Attempt) -> bool:
        is_open = any(stream.pipe in self.handlers for stream in attempt.streams)
        return not is_open or time.monotonic() >= attempt.deadline_of_children()

    def say(self, words: str) -> None:
        """It waits in line, since records must be kept even while drover is frozen and reads nothing."""
        self.unsaid.append(f"\x1e{words} {self.tag}\n".encode())
        self.follow(FRAMES, self.speak, select.POLLOUT)

    def speak(self) -> None:
        frames = self.unsaid.pop(0)
        while self.unsaid and len(frames) + len(self.unsaid[0]) <= select.PIPE_BUF:
            frames += self.unsaid.pop(0)
        append(FRAMES, frames)
        if not self.unsaid:
            self.drop(FRAMES)

    def take_request(self) -> None:
        request = read_request()
        if not request:
            return self.drop(REQUESTS)
        name, token, kind, half_cap, *streams = request.split()
        if len(self.running) + len(self.exited) >= self.most_attempts:
            return self.say(f"declined {name}")
        number, _, rest = name.partition(".")
        files = f"{self.root}/work/{int(number) % 16}/{name}"
        try:
            claim = os.open(
                f"{self.root}/claims/{name}", os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_APPEND, 0o666
            )
        except OSError as error:
            return self.say(f"{'changed' if isinstance(error, FileExistsError) else 'unwritable'} {name}")
        if not append(claim, f"boot {self.boot} {os.getpid()}\n".encode()):
            self.say(f"unwritable {name}")
        elif os.path.exists(f"{self.root}/claims/0.{rest.rsplit('@', 1)[0]}"):
            append(claim, b"cancelled\n")
            self.say(f"changed {name}")
        else:
            return self.launch(Attempt(name, files, token, claim), streams, int(half_cap), kind == "fork")
        os.close(claim)

    def launch(self, attempt: Attempt, streams: list[str], half_cap: int, may_fork: bool) -> None:
        try:
            attempt.streams.extend(Stream(name, f"{attempt.files}.{name}", half_cap) for name in streams)
            child = (may_fork and self.fork(attempt)) or attempt.spawn(self.environment)
        except OSError as error:
            child = 0
            for stream in attempt.streams[-1:]:
                append(stream.inlet, f"cannot start: {error.strerror}\n".encode())
        for stream in attempt.streams:
            os.close(stream.inlet)
            self.follow(stream.pipe, self.reader_of(stream))
        if child:
            self.running[child] = attempt
        else:
            self.finish(attempt, CANNOT_START)

    def fork(self, attempt: Attempt) -> int | None:
        if self.archives is None:
            return None
        import json

        try:
            job = json.loads(read_file(f"{attempt.inputs}.job"))
            run = self.archives.ready(job)
        except (Exception, SystemExit):
            # The script runs the module in a new process, which says what is wrong.
            run = None
        if run is None:
            self.say("stale")
            return None
        return attempt.fork(job, run)

    def reader_of(self, stream: Stream) -> Callable[[], None]:
        return lambda: self.drop(stream.pipe) if stream.take() is None else None

    def reap(self, alarm: int) -> None:
        os.read(alarm, 4096)
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                child, how = ended
                if child in self.running:
                    attempt = self.running.pop(child)
                    attempt.status = 128 + os.WTERMSIG(how) if os.WIFSIGNALED(how) else os.WEXITSTATUS(how)
                    attempt.exited_at = time.monotonic()
                    self.exited.append(attempt)
        except ChildProcessError:
            return

    def finish(self, attempt: Attempt, status: int) -> None:
        append(attempt.claim, b"exit %d\n" % status)
        self.say(f"exit {attempt.name} {status}")
        for stream in attempt.streams:
            self.drop(stream.pipe)
            output = stream.end(f"{self.ender}{attempt.name}\n".encode())
            self.say(f"drained {attempt.name} {stream.name} {output}")
        os.close(attempt.claim)
        attempt.wake_watchers()


def read_request() -> str:
    """The shell writes each in one piece, with its length before it. Empty at their end."""
    length = os.read(REQUESTS, 4)
    return os.fsdecode(os.read(REQUESTS, int(length))) if length else ""


def main() -> None:
    try:
        # This fails in another way where it could not start a session.
        os.posix_spawn("/nonexistent/sh", ["sh"], {}, setsid=True)
    except FileNotFoundError:
        # A task may well end every Python that it finds.
        for number in IGNORED:
            signal.signal(number, signal.SIG_IGN)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    # No descriptor of an attempt may have a number that its command is given.
    while os.open(os.devnull, os.O_RDONLY) < FRAMES:
        pass
    for descriptor in (REQUESTS, FRAMES):
        os.set_inheritable(descriptor, False)
    tag, boot, ender = read_request().split(" ", 2)
    Launcher(tag, boot, ender, *sys.argv[1:]).serve()
    os._exit(0)


main()
