"""Loads orders into pandas, and cleans, joins and groups them."""

import io
import sys

import numpy as np
import pandas as pd

random = np.random.default_rng(1)
users = pd.DataFrame({"user": [f"u{i}" for i in range(5000)], "region": np.arange(5000) % 40})
for _ in range(int(sys.argv[1])):
    rows = 100_000
    orders = pd.DataFrame(
        {"user": random.choice(users["user"], rows), "price": random.random(rows).round(2)}
    )
    orders = pd.read_csv(io.StringIO(orders.to_csv(index=False)))
    orders["code"] = orders["user"].str.upper() + orders["price"].map("{:.1f}".format)
    joined = orders.merge(users, on="user").sort_values("code")
    joined.groupby("region").agg({"price": "mean", "code": "nunique"})
    joined.groupby("user")["price"].apply(lambda prices: prices.max() - prices.min())
print("ok")
