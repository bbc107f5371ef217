sort: order_date
distribution: all
