SELECT
    order_date,
    COUNT(DISTINCT order_id) AS orders,
    SUM(amount) AS revenue,
    SUM(SUM(amount)) OVER (ORDER BY order_date ROWS BETWEEN 6 PRECEDING AND CURRENT ROW) AS revenue_7_days
FROM model.order_lines
GROUP BY order_date
