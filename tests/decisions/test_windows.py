"""When windows open, in any zone and on the nights when the clocks change."""

import pytest

from outlast.api.times import epoch_of, timestamp
from outlast.api.windows import Freeze, Window
from outlast.decisions.policies.windows import Timetable, closed, faults

BERLIN = "Europe/Berlin"  # in 2027, 02:00 becomes 03:00 on 28 March, and 03:00 becomes 02:00 on 31 October


def window(schedule, duration="1h", zone="UTC"):
    return Window(schedule=schedule, duration=duration, time_zone=zone)


def opens(now, *timetables):
    found = closed(timetables, epoch_of(f"2027-{now}Z"))
    return "open" if found is None else timestamp(found.until)[5:16]


@pytest.mark.parametrize(
    ("given", "now", "expected"),
    [
        (window("0 2 * * SAT", "4h"), "06-05T01:59:59", "06-05T02:00"),
        (window("0 2 * * SAT", "4h"), "06-05T02:00:00", "open"),
        (window("0 2 * * sat", "4h"), "06-05T05:59:59.5", "open"),
        (window("0 2 * * SAT", "4h"), "06-05T06:00:00", "06-12T02:00"),
        (window("0 22 * * FRI", "56h"), "06-07T05:00:00", "open"),
        (window("* * * * *", "1m"), "06-07T05:00:00", "open"),
        (window("@monthly"), "06-07T05:00:00", "07-01T00:00"),
        (window("0 2 * * SAT", zone=BERLIN), "01-01T00:00:00", "01-02T01:00"),
        (window("0 2 * * SAT", zone=BERLIN), "06-01T00:00:00", "06-05T00:00"),
        (window("0 2 * * SAT", zone="Pacific/Auckland"), "06-01T00:00:00", "06-04T14:00"),
        (window("0 2 * * *", zone="Asia/Kolkata"), "06-01T00:00:00", "06-01T20:30"),
        # A time that the night skips comes when the clocks have changed.
        (window("30 2 * * *", zone=BERLIN), "03-28T00:00:00", "03-28T01:00"),
        (window("30 2 * * *", zone=BERLIN), "03-28T01:59:00", "open"),
        (window("30 2 * * *", zone=BERLIN), "03-28T02:00:00", "03-29T00:30"),
        # A time that the night repeats comes once.
        (window("30 2 * * *", "10m", BERLIN), "10-31T00:35:00", "open"),
        (window("30 2 * * *", "10m", BERLIN), "10-31T01:15:00", "11-01T01:30"),
        (window("30 2 * * *", "10m", BERLIN), "10-31T01:35:00", "11-01T01:30"),
        # Four hours are four hours on both nights.
        (window("0 1 * * *", "4h", BERLIN), "03-28T03:59:00", "open"),
        (window("0 1 * * *", "4h", BERLIN), "03-28T04:00:00", "03-28T23:00"),
        (window("0 1 * * *", "4h", BERLIN), "10-31T02:59:00", "open"),
        (window("0 1 * * *", "4h", BERLIN), "10-31T03:00:00", "11-01T00:00"),
    ],
)
def test_one_window(given, now, expected):
    assert opens(now, Timetable("one", [given])) == expected


def test_any_window_of_one_owner_will_do_and_every_owner_must_agree():
    either = Timetable("policy", [window("0 2 * * *", "2h"), window("0 14 * * *", "2h")])
    assert opens("06-01T05:00:00", either, Timetable("none")) == "06-01T14:00"
    assert opens("06-01T05:00:00", either, Timetable("own", [window("0 15 * * THU", "8h")])) == "06-03T15:00"


def test_windows_that_never_meet_say_so():
    found = closed([Timetable("a", [window("0 2 * * *")]), Timetable("b", [window("0 3 * * *")])], 1e9)
    assert "no time was found" in found.explanation and found.until > 1e9


def test_a_freeze_outranks_an_open_window_and_names_the_first_opening_after_it():
    freeze = Freeze.stored({"from": "2027-11-25T01:00:00+01:00", "until": "2027-11-30T00:00:00Z"})
    table = Timetable("policy", [window("0 23 * * WED", "4h")], [freeze])
    assert opens("11-24T23:59:59", table) == "open"
    found = closed([table], epoch_of("2027-11-25T00:00:00Z"))
    assert found.is_frozen and "until 2027-11-30T00:00:00Z" in found.explanation
    assert "opens at 2027-12-01T23:00:00Z" in found.explanation


@pytest.mark.parametrize(
    "bad", [window("61 2 * * *"), window("0 2 30 2 *"), window("0 2 * * FUN"), window("0 2 * * *", zone="Europe")]
)
def test_a_fault_names_its_window(bad):
    [fault] = faults([window("0 2 29 2 *", zone=BERLIN), bad])
    assert fault.startswith("spec.windows[1].")
