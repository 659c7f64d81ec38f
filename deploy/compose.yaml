# A node with Orthanc as its PACS, reached from this machine only:
#   export ORTHANC_PASSWORD=...   (letters and digits)
#   docker compose up --build --detach && docker compose exec node dicom-node init
# Orthanc is then at http://localhost:8042 (user "orthanc"), and the console at http://localhost:8080.
services:
  node:
    build: { context: .., dockerfile: deploy/Dockerfile }
    init: true
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped
    stop_grace_period: 30s
    ports: ["127.0.0.1:8080:8080"]
    volumes:
      - ./compose.config.toml:/etc/dicom-node/config.toml:ro
      - node:/var/lib/dicom-node

  orthanc:
    image: orthancteam/orthanc
    restart: unless-stopped
    ports: ["127.0.0.1:8042:8042", "127.0.0.1:4242:4242"]
    volumes: ["orthanc:/var/lib/orthanc/db"]
    environment:
      TCP_NODELAY: "1"
      ORTHANC_JSON: |
        {
          "DicomAet": "ORTHANC",
          "RegisteredUsers": { "orthanc": "${ORTHANC_PASSWORD:?set ORTHANC_PASSWORD}" },
          "DicomModalities": {
            "node": ["DICOMNODE", "node", 11112],
            "lymphoma": ["LYMPHOMA", "node", 11112],
            "spine-mr": ["SPINE-MR", "node", 11112],
            "sinonasal-mr": ["SINONASAL-MR", "node", 11112]
          }
        }

networks:
  default:
    ipam:
      config: [{ subnet: 172.30.112.0/24 }]

volumes:
  node:
  orthanc:
