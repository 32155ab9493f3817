"""Runs hook scripts in a process of their own, as `run_guest.py` does: under m1n1's real HV, or the simulated one.

It runs on Python 3.9. The project is on the path only while the job is read.
"""

import json
import os
import pickle
import subprocess
import sys
from pathlib import Path


def run(folder, description, steps, scripts, m1n1=None, python=sys.executable, setup=""):
    """Play steps in another process, and return what it saw.

    Under the real HV, a step that is a string is typed into its shell, and None pulls the cable.
    """
    job, result = Path(folder, "job.pickle"), Path(folder, "result.json")
    job.write_bytes(pickle.dumps((description, list(steps), [str(s) for s in scripts], m1n1, setup), protocol=4))
    environment = {**os.environ, "HOME": str(folder), "PYTHONDONTWRITEBYTECODE": "1"}
    environment.pop("PYTHONPATH", None)
    printed = Path(folder, "printed.txt")
    with printed.open("w") as out:
        done = subprocess.run(
            [python, __file__, job, result],
            stdin=subprocess.DEVNULL,
            stdout=out,
            stderr=subprocess.PIPE,
            text=True,
            cwd=folder,
            env=environment,
        )
    assert done.returncode == 0, done.stderr
    return {**json.loads(result.read_text()), "errors": done.stderr, "printed": printed}


def real_hypervisor(m1n1, description, ram, steps):
    sys.path.append(os.path.join(m1n1, "proxyclient"))
    from hook_port import Port
    from m1n1.hv import HV, TraceMode
    from m1n1.proxy import M1N1Proxy, UartInterface
    from m1n1.proxyutils import ProxyUtils

    port = Port(description, ram, steps)
    iface = UartInterface(port)
    iface.nop()
    proxy = M1N1Proxy(iface)
    hv = HV(iface, proxy, ProxyUtils(proxy, heap_size=1 << 20))
    hv.init()
    # What loading a kernel would set.
    hv.entry = hv.guest_base = hv.adt_base = description.ram.start + 0x100000
    hv.bootargs_off = 0
    middle = description.ram.start + len(description.ram) // 2
    hv.add_tracer(range(description.ram.start, middle), "RAM-LOW", TraceMode.OFF)
    hv.add_tracer(range(middle, description.ram.stop), "RAM-HIGH", TraceMode.OFF)
    return hv, port


def main(job, result):
    sys.path.append(str(Path(__file__).resolve().parents[2]))
    from tracers.simulated.hypervisor import Ram, SimulatedHypervisor

    description, steps, scripts, m1n1, setup = pickle.loads(Path(job).read_bytes())
    sys.path.pop()
    for name in [name for name in sys.modules if name.partition(".")[0] == "tracers"]:
        del sys.modules[name]
    if m1n1:
        hv, target = real_hypervisor(m1n1, description, Ram(), steps)
    else:
        hv = target = SimulatedHypervisor(description)
    exec(setup, hv.shell_locals)
    for script in scripts:
        hv.run_script(script)
    hv.start() if m1n1 else hv.play(steps)
    seen = {
        "version": list(sys.version_info[:2]),
        "violations": target.violations,
        "stops": [getattr(stop, "addr", stop) for stop in target.stops],
        "timings": getattr(target, "timings", []),
        "packages": sorted({name.partition(".")[0] for name in sys.modules}),
        "seen": hv.shell_locals.get("seen"),
    }
    Path(result).write_text(json.dumps(seen))


if __name__ == "__main__":
    main(*sys.argv[1:])
